ARG BASE
FROM ${BASE} AS python
ENV DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends python3 && apt-get clean

# A machine with a fresh operating system. The libraries are those that Docker's packages need.
FROM python AS bare
RUN apt-get install -y --no-install-recommends systemd systemd-sysv dbus openssh-server sudo curl ca-certificates \
      iptables iproute2 procps python3-apt libseccomp2 libsubid5 libbtrfs0t64 \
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

FROM bare AS packages
RUN apt-get install -y --no-install-recommends --download-only -o Dir::Cache::archives=/opt \
      haproxy git gpg python3-venv prometheus

FROM host AS services
COPY --from=packages /opt/*.deb /opt/debian/
RUN apt-get install -y --no-install-recommends docker-registry apache2-utils apt-utils gnupg openssl \
 && apt-get clean && systemctl disable docker-registry
CMD ["/opt/lab/services.sh"]
STOPSIGNAL SIGKILL
