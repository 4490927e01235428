from lab.common import REGISTRY

SPEC = "/var/run/cdi/nvidia.yaml"
PACKAGES = [
    "nvidia-container-toolkit",
    "nvidia-container-toolkit-base",
    "libnvidia-container-tools",
    "libnvidia-container1",
]


def test_the_toolkit_is_above_the_security_floor(node):
    assert {node.infra.package(name).version for name in PACKAGES} == {"1.20.0-1"}


def test_a_container_gets_the_gpu(node):
    options = "--rm --network none --device nvidia.com/gpu=all --entrypoint nvidia-smi"
    assert "GPU 0" in node.sh(f"docker run {options} {REGISTRY}/lab/fake:nightly -L")


def test_a_stale_spec_is_refreshed(lab, node):
    node.sh(f"sed -i s/595.91.07/580.65.06/ {SPEC}")
    lab.converge()
    assert node.infra.file(SPEC).contains("595.91.07")


def test_a_spec_without_the_device_fails_the_proof(lab, node):
    node.sh(f"rm {SPEC} && cp /usr/bin/nvidia-ctk /root/ && sed -i s/nvidiactl/other/ /usr/bin/nvidia-ctk")
    text = lab.converge(ok=False)
    node.sh("cp /root/nvidia-ctk /usr/bin/ && systemctl restart nvidia-cdi-refresh")
    assert "a container does not see the GPU" in text


def test_dgx_os_keeps_an_old_toolkit_until_there_is_consent(lab, node, request):
    request.addfinalizer(lambda: node.sh("rm -f /etc/dgx-release"))
    node.sh("apt-get install -y --allow-downgrades " + " ".join(f"{name}=1.17.8-1" for name in PACKAGES))
    node.sh(f"rm -f {SPEC}; echo DGX_OTA_VERSION=7.2.3 > /etc/dgx-release")
    assert "1.19.1 mends a container escape" in lab.converge()
    assert node.infra.package(PACKAGES[0]).version == "1.17.8-1"
    node.reboot()
    assert node.infra.file(SPEC).contains("595.91.07")
    lab.set(allow_dgx_packages=True)
    lab.converge()
    assert node.infra.package(PACKAGES[0]).version == "1.20.0-1"
