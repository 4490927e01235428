---
# PCI device ids (vendor 10de) are from the README of NVIDIA/open-gpu-kernel-modules.
# In a host with several kinds of card, the first kind listed here chooses the recipes' variants.
# `gib` is what CUDA sees of one GPU, from users' logs. `bandwidth` is the maker's figure, in GB/s.
dgx-spark: {pci: ["2e12"], unified: true, architecture: arm64, gib: 121.69, bandwidth: 273}
rtx-pro-6000: {pci: ["2bb1", "2bb4", "2bb5"], architecture: amd64, gib: 95.0, bandwidth: 1792}
rtx-5090: {pci: ["2b85", "2b87", "2b8c"], architecture: amd64, gib: 31.4, bandwidth: 1792}
rtx-4090: {pci: ["2684", "2685"], architecture: amd64, gib: 23.5, bandwidth: 1008}
# Any other NVIDIA card.
nvidia: {}
cpu: {}
