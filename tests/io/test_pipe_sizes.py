import fcntl
import io
import os
import sys

import pytest

from nnetkit.io.pipes import widen_pipe


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a pipe grow")
def test_pipes_are_widened_and_other_streams_are_left_alone(tmp_path):
    source, sink = os.pipe()
    with open(source, "rb"), open(sink, "wb") as pipe, open(tmp_path / "file", "wb") as file:
        for stream in (pipe, file, io.BytesIO()):
            widen_pipe(stream)
        assert fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ) >= 1 << 18
