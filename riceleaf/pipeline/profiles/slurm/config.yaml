# `riceleaf study --profile slurm`. To name your partition or account, copy this folder and give its path instead.
executor: slurm
latency-wait: 60  # Seconds for a shared file system to show a job's output.
slurm-status-command: squeue  # With sacct, a cluster that keeps no accounts would be waited on forever.
slurm-init-seconds-before-status-checks: 10
retries: 1  # Training goes on from its checkpoint after a time limit or a failed node.
default-resources:
  # slurm_partition: gpu
  # slurm_account: plants
  mem_mb: 16000
  cpus_per_task: 4
  runtime: 120  # Minutes. Trainings ask for their own, from the study's estimate.
set-resources:
  arm: &gpu {gpu: 1}
  gan: *gpu
  gan_metrics: *gpu
  generate: *gpu
  label: *gpu
  detector_pace: *gpu
  gan_pace: *gpu
