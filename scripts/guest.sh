# shellcheck shell=bash
# Runs programs in an emulated x86-64 machine: Debian's cloud kernel, and an initramfs around them.
# Source it after common.sh. Nothing is installed on the host but the packages of the group "guest".

# shellcheck disable=SC2154
guest_cache=$cache_dir/guest

# fetch_file NAME PACKAGE PATTERN keeps one file of an apt package as $guest_cache/NAME.
fetch_file() {
  mkdir -p "$guest_cache"
  (
    set -e
    folder=$(mktemp -d "$guest_cache/download.XXXXXX")
    trap 'rm -rf "$folder"' EXIT
    cd "$folder"
    say "Fetching $2"
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$2" >&2 ||
      die "cannot download $2; try apt-get update"
    dpkg-deb --fsys-tarfile ./*.deb | tar --extract --to-stdout --wildcards "$3" >file
    mv file "$guest_cache/$1"
  )
}

# fetch_guest_kernel sets $guest_kernel to the path of a kernel image.
fetch_guest_kernel() {
  local package
  guest_kernel=$guest_cache/vmlinuz
  [[ ! -e $guest_kernel ]] || return 0
  package=$(apt-cache depends linux-image-cloud-amd64 |
    awk '$1 == "Depends:" && $2 ~ /^linux-image/ { print $2 }')
  [[ -n $package ]] || die "apt has no linux-image-cloud-amd64; this needs Debian and apt-get update"
  fetch_file vmlinuz "$package" './boot/vmlinuz-*'
}

# make_initramfs OUT COMMANDS FILE... writes an uncompressed initramfs. Each FILE is in /bin under
# its own name, with the shared libraries that it needs. The guest runs COMMANDS in `sh -e`, reports
# their status on its console and powers off.
make_initramfs() {
  local out=$1 commands=$2 tree file library
  install_packages guest
  [[ -e $guest_cache/busybox ]] || fetch_file busybox busybox-static '*/bin/busybox'
  tree=$(mktemp -d)
  mkdir "$tree"/{bin,dev,proc,sys,tmp}
  install "$guest_cache/busybox" "$tree/bin"
  for file in "${@:3}"; do
    cp --recursive --dereference "$file" "$tree/bin"
    for library in $(ldd "$file" 2>/dev/null | grep -o '/[^ ]*'); do
      install -D "$library" "$tree$library"
    done
  done
  printf '%s\n' "$commands" >"$tree/commands"
  cat >"$tree/init" <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
sh -e /commands
echo "guest status: $?"
stty sane # Waits until the console has sent everything.
poweroff -f
END
  chmod 755 "$tree" "$tree/init"
  (cd "$tree" && find . | cpio --create --format=newc --owner=0:0 --quiet) >"$out"
  rm -rf "$tree"
}

# check_guest_console FILE fails, showing the console's end, unless the guest's commands succeeded.
check_guest_console() {
  if ! grep -q '^guest status: 0' "$1"; then
    tail -n 60 "$1" >&2
    die "the guest failed, or did not finish"
  fi
}
