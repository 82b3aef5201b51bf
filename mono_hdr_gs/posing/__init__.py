"""Poses for a bare folder of photos or a video, by structure from motion with pycolmap."""
