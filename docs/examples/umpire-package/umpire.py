# umpire.py
from disworld.components import Frame
from disworld.protocol import CommentPdu, FirePdu
from disworld.systems import System


class Umpire(System):
    def __init__(self, verdict: str = "shot") -> None:
        self.verdict = verdict

    def process(self, frame: Frame) -> None:
        for fire in frame.received(FirePdu):
            frame.send(CommentPdu.of(f"{self.verdict} by {fire.firing_id}"))
