#!/bin/sh
# Process 1 of a lab host until systemd takes over.
set -eu

# systemd needs cgroup v2, whatever the machine has.
umount -R /sys/fs/cgroup
mount -t cgroup2 none /sys/fs/cgroup

# The kernel is shared, so a restarted container would otherwise keep its boot id.
cat /proc/sys/kernel/random/uuid > /run/boot_id
mount --bind /run/boot_id /proc/sys/kernel/random/boot_id

if [ ! -e /etc/lab-installed ]; then
  ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
  install -d -o lab -m 700 /home/lab/.ssh
  echo "$LAB_SSH_KEY" > /home/lab/.ssh/authorized_keys
  rm -rf /etc/apt/sources.list /etc/apt/sources.list.d/* /var/lib/apt/lists/*
  mkdir -p /etc/docker
  . /etc/os-release
  echo "deb [signed-by=/srv/apt/key.asc] $LAB_APT/$VERSION_CODENAME /" > /etc/apt/sources.list
  features=
  if [ "$LAB_SYSTEM" = current ]; then
    # The store that a fresh install of Docker 29 chooses by itself.
    features=', "features": {"containerd-snapshotter": true}'
    # As on Ubuntu 26.04: sudo is sudo-rs, the original is sudo.ws, and apt restarts the services that it outdates.
    dpkg-divert --quiet --rename --divert /usr/bin/sudo.ws /usr/bin/sudo
    # Forky's own path for sudo leaves out /usr/local, where the stand-in programs are.
    echo 'Defaults secure_path="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"' > /etc/sudoers.d/path
    chmod u+s /usr/lib/cargo/bin/sudo
    ln -s /usr/lib/cargo/bin/sudo /usr/bin/sudo
    echo '$nrconf{restart} = "a"; $nrconf{kernelhints} = 0; $nrconf{ucodehints} = 0;' > /etc/needrestart/conf.d/lab.conf
  fi
  printf '{"insecure-registries": ["%s"]%s}\n' "$LAB_REGISTRY" "$features" > /etc/docker/daemon.json
  touch /etc/lab-installed
fi

# The second network becomes a cable with no address, as a Spark's is.
cable=$(ip -o -4 address show to 10.213.78.0/24 | cut -d' ' -f2)
if [ -n "$cable" ]; then
  ip address flush dev "$cable"
  ip link set "$cable" down
  ip link set "$cable" name enp1s0f1np1 mtu 1500 up
fi

python3 /opt/lab/machine.py
exec /sbin/init
