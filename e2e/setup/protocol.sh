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

# The published servers and hosts that are compared with and without a gateway.
node_packages apps
node_packages hosts
node_packages memory
python_packages fastmcp-2
python_packages fastmcp-4
python_packages git
# mcp-server-git needs a newer git than Debian's.
conda_packages git-program git=2.56
