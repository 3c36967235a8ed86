"""The files of a SuperKernel dump."""

QUEUE_FILE = "sk_task_queue.json"
GRAPH_FILE = "sk_graph_origin.json"
DEVICE_LOG = "sk_device_args.log"
MEMBER_LOG = "sk_fused_nodes.log"
