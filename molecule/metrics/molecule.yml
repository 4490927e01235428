---
ansible:
  env:
    LAB_ENGINE: llamacpp
    LAB_MACHINES: cpu rtx-5090 --monitor
    LAB_VARIABLES: "{sparkfleet_scrape_seconds: 2}"
