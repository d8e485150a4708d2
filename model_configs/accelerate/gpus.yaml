# Several GPUs on one machine. Give their number with --num_processes.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
machine_rank: 0
# pretrain turns bf16 on itself, where the device has it.
mixed_precision: "no"
use_cpu: false
