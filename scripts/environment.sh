# Sourced by the other scripts: enters the repository's root and its .venv, which it makes if need be.

cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Installs a system package, given its names for apt and for Homebrew.
install_system_package() {
  if command -v apt-get >/dev/null; then
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing $1 with apt."
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq --no-install-recommends "$1"
  elif command -v brew >/dev/null; then
    echo "Installing $2 with Homebrew."
    brew install "$2"
  else
    echo "Found neither apt nor Homebrew: install $2 and run this again." >&2
    return 1
  fi
}

if [[ ! -x .venv/bin/pip ]]; then
  # Debian and Ubuntu ship Python without the part that puts pip into a new environment.
  "${PYTHON:-python3}" -c 'import ensurepip' 2>/dev/null || install_system_package python3-venv python
  "${PYTHON:-python3}" -m venv .venv
fi
export PATH="$PWD/.venv/bin:$PATH" PIP_DISABLE_PIP_VERSION_CHECK=1
