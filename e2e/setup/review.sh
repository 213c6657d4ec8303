#!/usr/bin/env bash
# Installs what the tests of the auditor's tools need.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"

browser
conda_packages postgres postgresql=17
