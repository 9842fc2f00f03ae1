"""Audio devices and microphone recording, through PortAudio."""
