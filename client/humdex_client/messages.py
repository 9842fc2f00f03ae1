"""Message text that the recorder and the commands share."""

JIT_COMPILATION_NOTICE = "the first run compiles for up to a minute"
