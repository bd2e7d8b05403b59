"""Imports in advance what every forked job would import again."""

import pytest
import torch._dynamo
import torch.distributed.fsdp  # noqa: F401

pytest.register_assert_rewrite("children")
