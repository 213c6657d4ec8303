#!/usr/bin/env bash
# Installs what the tests of the wire protocols need.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"

node_packages mcp
python_packages a2a
python_packages a2a-0.3
python_packages openapi
