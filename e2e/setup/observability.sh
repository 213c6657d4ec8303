#!/usr/bin/env bash
# Installs what the tests of the alert rules need.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"

debian_packages prometheus prometheus
