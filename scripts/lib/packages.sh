# shellcheck shell=bash disable=SC2034
# The Debian 12 packages that mailroom needs, and the way to get them.

# What a program that links mailroom needs. cmake/install.cmake makes these the .deb's Depends.
library_packages=(g++ cmake libcaf-dev libboost1.81-dev libboost-json1.81-dev libboost-url1.81-dev
  libsqlite3-dev libfmt-dev libspdlog-dev libyaml-cpp-dev libzstd-dev libcctz-dev tzdata libssl-dev
  prometheus-cpp-dev)
# What the server back ends need besides. These are the .deb's Suggests.
client_packages=(libhiredis-dev libpq-dev libmariadb-dev librabbitmq-dev librdkafka-dev
  libcurl4-openssl-dev)
build_packages=("${library_packages[@]}" ninja-build ccache libcli11-dev libjs-chart.js)
test_packages=(catch2 librapidcheck-dev libsqlitecpp-dev openssl libcpp-httplib-dev pkgconf
  curl python3 nodejs chromium chromium-driver python3-selenium faketime)
lint_packages=(clang-format-16 clang-tidy-16 shellcheck lua-check git jq)
deb_packages=(dpkg-dev file)

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "error: this needs root and there is no sudo; as root, run: $*" >&2
    return 1
  fi
}

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

# need_packages PKG...   Installs those that are missing, and removes nothing.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "error: the scripts need Debian's apt-get; elsewhere, install the equivalents of $*" \
      "and run cmake yourself" >&2
    return 1
  fi

  local package missing=()
  for package; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if [[ " ${missing[*]} " == *" libboost1.81-dev "* ]] && is_installed libboost1.74-dev; then
    echo "error: mailroom needs libboost1.81-dev, which conflicts with the installed Boost 1.74" \
      "headers (libboost-dev); remove them with: apt-get remove libboost1.74-dev" >&2
    return 1
  fi

  echo "Installing ${missing[*]}" >&2
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
  # One broken source of someone else's fails the update, though Debian's own lists have arrived.
  as_root "${apt[@]}" update >&2 || true
  apt+=(--yes --no-install-recommends --no-remove)
  if ! as_root "${apt[@]}" install "${missing[@]}" >/dev/null; then
    echo "error: could not install ${missing[*]} (Debian 12's names); install them and try again" >&2
    return 1
  fi
}

# need_services PKG...   As need_packages, but no service starts, now or at the next boot.
need_services() (
  local package complete=true
  for package; do
    is_installed "$package" || complete=false
  done
  ! $complete || exit 0

  # Debian asks this program before it starts a service, and 101 means no.
  policy=/usr/sbin/policy-rc.d
  if [[ ! -e $policy ]] && command -v apt-get >/dev/null; then
    printf '#!/bin/sh\nexit 101\n' | as_root dd of=$policy status=none
    trap 'as_root rm -f $policy' EXIT
    as_root chmod 755 $policy
  fi
  local service known=(/etc/init.d/*)
  need_packages "$@"
  for service in /etc/init.d/*; do
    [[ " ${known[*]} " == *" $service "* ]] || as_root update-rc.d "${service##*/}" disable >&2
  done
)
