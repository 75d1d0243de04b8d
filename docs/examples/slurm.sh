#!/bin/bash
# sbatch docs/examples/slurm.sh, from the clone's root with its environment active.
# For GPUs: ask for --gpus-per-node, start as many ranks, and add --device cuda --physics warp.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=01:00:00
#SBATCH --requeue

first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" \
    torchrun --nnodes "$SLURM_NNODES" --nproc-per-node "$SLURM_CPUS_PER_TASK" \
    --rdzv-backend c10d --rdzv-endpoint "$first:29500" --rdzv-id "$SLURM_JOB_ID" \
    train.py --env Humanoid --num-envs 1024 --minibatch-size 4096 --batch-size 2048 --steps 20M \
    --out "runs/job-$SLURM_JOB_ID" --resume
