"""Real ONNX exports, from Hugging Face."""

import importlib
from pathlib import Path

EXPORTS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def export(name: str) -> Path:
    return Path(importlib.import_module("huggingface_hub").hf_hub_download(*EXPORTS[name]))
