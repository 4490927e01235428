# Built for each system of lab/systems.py: BASE is its Debian release, and EXTRAS what its hosts have besides.
ARG BASE
FROM ${BASE} AS python
ENV DEBIAN_FRONTEND=noninteractive
# A mirror's lists of Debian testing expire after a week. Their signatures are still checked.
RUN echo force-unsafe-io > /etc/dpkg/dpkg.cfg.d/lab \
 && apt-get update -o Acquire::Check-Valid-Until=false \
 && apt-get install -y --no-install-recommends python3 && apt-get clean

# A machine with a fresh operating system. The libraries are those that Docker's packages need.
FROM python AS bare
ARG EXTRAS
RUN apt-get install -y --no-install-recommends systemd systemd-sysv dbus openssh-server sudo curl ca-certificates \
      iptables iproute2 procps python3-apt libseccomp2 libbtrfs0t64 ${EXTRAS} \
 && apt-get clean \
 && rm -f /etc/ssh/ssh_host_* /usr/sbin/policy-rc.d \
 && : > /etc/machine-id \
 && useradd --create-home --shell /bin/bash lab \
 && echo 'lab ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/lab \
 && mkdir -p /var/log/journal
# Hosts share the machine's kernel, so nothing in them may manage it.
RUN systemctl mask systemd-udevd.service systemd-udev-trigger.service systemd-sysctl.service \
      systemd-modules-load.service systemd-binfmt.service proc-sys-fs-binfmt_misc.automount getty.target \
      console-getty.service systemd-timesyncd.service systemd-random-seed.service systemd-pstore.service \
      fstrim.timer sys-kernel-debug.mount sys-kernel-tracing.mount sys-kernel-config.mount \
      modprobe@.service apt-daily.timer apt-daily-upgrade.timer e2scrub_all.timer e2scrub_reap.service \
      systemd-journald-audit.socket systemd-firstboot.service \
 && printf '[Journal]\nReadKMsg=no\nAudit=\n' >> /etc/systemd/journald.conf
STOPSIGNAL SIGRTMIN+3
CMD ["/opt/lab/boot.sh"]

FROM bare AS host
RUN apt-get install -y --no-install-recommends docker.io docker-cli && apt-get clean

# What hosts can install. libc6 is there to be installed again, which is what sets needrestart off.
FROM bare AS packages
RUN apt-get install -y --no-install-recommends --download-only --reinstall -o Dir::Cache::archives=/opt \
      haproxy git gpg python3-venv prometheus grub2-common libc6

# Runs standins/vendors.py.
FROM host AS vendors
COPY --from=packages /opt/*.deb /opt/debian/
RUN apt-get install -y --no-install-recommends apt-utils gpg gpg-agent && apt-get clean
