"""Extensions for events that excite each other. Each is something that would otherwise pass for a slow excitation."""
