"""Read and write disks, buckets and the model hub."""
