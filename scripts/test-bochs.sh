#!/usr/bin/env bash
# Usage: scripts/test-bochs.sh [tigerlake | sapphire_rapids]
# Runs the kernel tests on instructions that the host may lack, under Bochs: AVX-512 and VNNI as
# tigerlake, and AVX-512 BF16 as sapphire_rapids, which needs Bochs 3. Then it runs the AMX
# kernels on the model of the tile instructions, natively.
set -euo pipefail
source "$(dirname "$0")/common.sh"
source "$root/scripts/guest.sh"

# A test is chosen by its line in GoogleTest's list, such as "Suite.Name/7 (avx512, Q4_0)".
cpu=${1:-tigerlake}
case $cpu in
  tigerlake)
    isa=avx512vnni
    chosen='[ (]avx512(vnni)?([,)]|$)'
    ;;
  sapphire_rapids)
    # This CPU has AMX, but not the XFD that Linux needs to allow it, so Idaten must fall back.
    isa=avx512bf16
    chosen='[ (]avx512bf16([,)]|$)'
    ;;
  *) die "the CPU is \"$cpu\"; the choices are tigerlake and sapphire_rapids" ;;
esac

install_packages build test bochs
bochs --help cpu 2>&1 | grep -x "$cpu" >/dev/null || die "this version of Bochs has no $cpu"
left_out=
if bochs --help cpu 2>&1 | grep -F 'Emulator 2.' >/dev/null; then
  say "Bochs 2 rounds ties to f16 away from zero, so the test of that rounding is left out"
  left_out='^AttentionTest.StoresTheNearestF16WithTiesToEven'
fi
configure release release
programs=("$root"/build/release/tests/{kernels/kernels,convolution/convolution,runtime/decoder}_test)
cmake --build "$root/build/release" --target "${programs[@]##*/}"

# filter_for PROGRAM CHOSEN [LEFT_OUT] prints a value for --gtest_filter.
filter_for() {
  "$1" --gtest_list_tests |
    awk '/^[^ ]/ { suite = $1; next } { sub(/ *# GetParam\(\) =/, ""); print suite substr($0, 3) }' |
    grep -E "$2" | grep -vE "${3:-^$}" | cut -d ' ' -f 1 | paste -sd :
}

# run_in_bochs FOLDER boots FOLDER/cd/initramfs, and leaves its console in FOLDER/console.
run_in_bochs() (
  cd "$1"
  cp "$guest_kernel" cd/vmlinuz
  cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 cd
  # The kernel does not boot with Bochs's versions of these features.
  echo "DEFAULT vmlinuz initrd=initramfs console=ttyS0,115200 quiet" \
    "clearcpuid=xsaves,xsavec,fsrm,pku,aperfmperf nopku no5lvl mitigations=off cryptomgr.notests" \
    >cd/isolinux.cfg
  xorriso -report_about SORRY -as mkisofs -quiet -o cd.iso -b isolinux.bin -no-emul-boot \
    -boot-load-size 4 -boot-info-table cd 2>/dev/null
  cat >bochsrc <<END
cpu: model=$cpu, ips=200000000, reset_on_triple_fault=0
megs: 512
vgaromimage: file=/usr/share/vgabios/vgabios.bin
ata0-master: type=cdrom, path=cd.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console
display_library: term
sound: driver=dummy
panic: action=fatal
log: log
END
  echo continue >commands
  # The display needs a terminal. Bochs counts a power-off as a failure, so the console decides.
  TERM=vt100 timeout 1800 script --quiet --command 'bochs -q -f bochsrc -rc commands' /dev/null \
    </dev/null >screen || true
  [[ -s console ]] || die "Bochs did not boot: $(tail -n 3 log screen)"
)

say "Kernel tests under Bochs as $cpu"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/cd"
commands="export GTEST_BRIEF=1 GTEST_COLOR=no IDATEN_EXPECTED_ISA=$isa; kernels_test --gtest_filter='Dispatch.*'"
for program in "${programs[@]}"; do
  if filter=$(filter_for "$program" "$chosen" "$left_out"); then
    commands+=$'\n'"${program##*/} --gtest_filter=$filter"
  elif [[ $isa == avx512vnni || $program != */convolution_test ]]; then
    die "${program##*/} has no test that matches $chosen"
  fi
done
fetch_guest_kernel
make_initramfs "$scratch/cd/initramfs" "$commands" "${programs[@]}"
run_in_bochs "$scratch"
check_guest_console "$scratch/console"
! grep -F SKIPPED "$scratch/console" || die "the guest skipped tests"
grep -F PASSED "$scratch/console"

say "The AMX kernels on the model of the tile instructions"
for program in "${programs[0]}" "${programs[2]}"; do
  filter=$(filter_for "$program" 'amx-model|^AmxModel')
  "$program" --gtest_brief=1 --gtest_filter="$filter"
done
