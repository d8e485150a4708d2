# Several machines. On each, give --machine_rank and --main_process_ip; --num_processes counts those
# of all machines together. MULTI_GPU is right for CPUs too: Accelerate's own CPU mode needs MPI.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 2
machine_rank: 0
main_process_port: 29500
rdzv_backend: static
same_network: true
# pretrain turns bf16 on itself, where the device has it.
mixed_precision: "no"
use_cpu: false
