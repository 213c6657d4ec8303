#!/usr/bin/env bash
# Installs what the tests of exporters and alert rules need.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"
