#!/usr/bin/env bash
# Installs what the tests of the run verifier need.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"

# bernstein needs a newer Python than the host may have.
conda_packages python3.12 python=3.12
python_packages bernstein "$CACHE/python3.12/bin/python"
node_packages mcp
browser
