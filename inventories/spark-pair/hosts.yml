---
# Two Sparks, joined by a QSFP cable, that serve one model. See docs/how-to/pairs.md.
sparks:
  hosts:
    spark-01:
    spark-02:
  vars:
    sparkfleet_hardware: dgx-spark
    sparkfleet_models:
      qwen-122b: {recipe: qwen3.5-122b-a10b, nodes: 2}
