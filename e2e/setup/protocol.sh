#!/usr/bin/env bash
# Installs what the tests of the wire protocols need.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"

browser
conda_packages postgres postgresql=17
node_packages mcp
node_packages playwright
python_packages a2a
python_packages a2a-0.3
python_packages openapi
