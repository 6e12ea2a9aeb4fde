"""Tests against Linux's own RoCEv2 stack, Soft-RoCE, in QEMU guests."""
