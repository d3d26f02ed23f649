# shellcheck shell=bash
# For scripts/check-release: bare Debian trees, and running commands in them.

bare=${XDG_CACHE_HOME:-$HOME/.cache}/iwcm/bookworm
home=/home/tester

# in_tree TREE COMMAND...: its mounts and processes end with it. In a mere chroot, the tests could
# not make namespaces.
in_tree() {
	# shellcheck disable=SC2016 # expanded by the inner shell
	env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive \
		unshare --mount --pid --fork --kill-child sh -ec '
			mount --bind "$0" "$0"
			cd "$0"
			mount -t proc proc proc
			mount --rbind /sys sys
			mount --rbind /dev dev
			pivot_root . mnt
			umount --lazy /mnt
			"$@"
			exit' "$@"
}

# as_user TREE SCRIPT
as_user() {
	in_tree "$1" chown -R tester: "$home"
	in_tree "$1" su --login tester --command "$2"
}

# new_tree TREE [PACKAGE]...: has these packages, and the user tester, who may use sudo.
new_tree() {
	if [[ ! -d $bare ]]; then
		rm -rf --one-file-system "$bare.new"
		mkdir -p "$bare.new"
		debootstrap --variant=minbase bookworm "$bare.new" ${MIRROR:+"$MIRROR"}
		mv "$bare.new" "$bare"
	fi
	rm -rf --one-file-system "$1"
	cp -a "$bare" "$1"
	cp /etc/hosts /etc/resolv.conf "$1/etc"
	echo force-unsafe-io >"$1/etc/dpkg/dpkg.cfg.d/throwaway"
	in_tree "$1" apt-get -qq update
	in_tree "$1" apt-get -qqy --no-install-recommends install sudo "${@:2}"
	in_tree "$1" useradd --create-home --shell /bin/bash tester
	echo 'tester ALL=(ALL) NOPASSWD: ALL' >"$1/etc/sudoers.d/tester"
}

# boot_tree TREE COMMAND OUTPUT: boots it with no network, runs the command, and powers off.
boot_tree() {
	cat >"$1/etc/systemd/system/job.service" <<-END
		[Unit]
		Wants=multi-user.target
		After=multi-user.target
		SuccessAction=poweroff-immediate
		FailureAction=poweroff-immediate

		[Service]
		Type=oneshot
		ExecStart=sh -c 'exec >/dev/ttyS1 2>&1; stty -opost <&1; $2; stty drain -opost <&1'
	END
	mkfs.ext4 -q -d "$1" "$1.disk" 3G
	timeout 1800 qemu-system-x86_64 -machine q35,accel=tcg -cpu max,la57=off -smp 2 -m 1G \
		-nodefaults -display none -no-reboot -serial "file:$1.console" -serial "file:$3" \
		-drive "file=$1.disk,format=raw,if=virtio,cache=unsafe" \
		-kernel "$1"/boot/vmlinuz-* -initrd "$1"/boot/initrd.img-* \
		-append 'root=/dev/vda rw console=ttyS0 panic=-1 mitigations=off systemd.unit=job.service'
}
