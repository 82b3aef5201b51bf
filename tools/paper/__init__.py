"""The Mono-HDR-3D paper's table and ablations, on any folder of scenes."""
