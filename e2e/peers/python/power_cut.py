"""Stops the ext4 file system at a path as a power cut would: what was not synced is never written."""

import fcntl
import os
import struct
import sys

EXT4_IOC_SHUTDOWN = 0x8004587D
EXT4_GOING_FLAGS_NOLOGFLUSH = 2

if not os.path.ismount(sys.argv[1]) or os.path.samefile(sys.argv[1], "/"):
    sys.exit(f"{sys.argv[1]} is not the root of a disk of its own")
directory = os.open(sys.argv[1], os.O_RDONLY)
fcntl.ioctl(directory, EXT4_IOC_SHUTDOWN, struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH))
