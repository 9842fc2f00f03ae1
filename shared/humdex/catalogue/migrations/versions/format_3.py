"""The oldest released format. A new catalogue is created from the schema, so nothing migrates to this."""

revision = "3"
down_revision = None
