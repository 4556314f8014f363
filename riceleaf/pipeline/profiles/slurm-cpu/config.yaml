# `riceleaf study --profile slurm-cpu`, for a cluster without GPUs. See the `slurm` profile for what the lines mean.
executor: slurm
latency-wait: 60
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
retries: 1
default-resources:
  mem_mb: 6000
  cpus_per_task: 2
  runtime: 120
