#!/usr/bin/env bash
# Installs what the tests of the gateway need.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"

# The first sample config of the guide runs node.
conda_packages node nodejs=22.22
python_packages localstripe
