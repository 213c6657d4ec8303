#!/usr/bin/env bash
# Installs what the tests of the tenants' portal need.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"

conda_packages postgres postgresql=17
browser
node_packages oidc
node_packages portal
python_packages stripe
