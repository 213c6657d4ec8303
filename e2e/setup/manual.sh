#!/usr/bin/env bash
# Installs what the manual's commands and the shells' completions need.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"

conda_packages postgres postgresql=17
conda_packages shells zsh=5.9 fish=4 kubernetes-client=1.34
