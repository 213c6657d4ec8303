#!/usr/bin/env bash
# Installs what the tests of the log, the signer and the witness need.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"

conda_packages postgres postgresql=17
conda_packages seaweedfs seaweedfs=4.18
