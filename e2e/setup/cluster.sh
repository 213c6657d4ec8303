#!/usr/bin/env bash
# Installs what the tests of Custody on a real cluster need.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"

conda_packages postgres postgresql=17
debian_packages lua lua5.1
debian_packages prometheus prometheus
node_packages filesystem
python_packages otlp
node_packages oidc
conda_packages seaweedfs seaweedfs=4.18
# Only e2e/local-cluster can run the test of an upgrade.
[[ -n ${CUSTODY_IMAGE-} ]] || released_programs
