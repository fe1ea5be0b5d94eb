"""Streams every entity as JSON, at ws://127.0.0.1:8000/entities. Run: uvicorn --factory web_feed:create_app

The node runs on the server's event loop, so handlers use it without locks. A snapshot blocks the loop while it is
built, so for thousands of entities send a few columns of `node.world.columns()` instead.
"""

import asyncio
from contextlib import asynccontextmanager, suppress

from fastapi import FastAPI, WebSocket, WebSocketDisconnect, WebSocketException, status

from disworld.node import Node

UPDATE_INTERVAL_S = 0.1
# A browser lets any site open a websocket, so list your pages' origins here. Other clients send no origin.
ALLOWED_ORIGINS = {None, "http://127.0.0.1:8000"}


def create_app(**node_settings) -> FastAPI:
    @asynccontextmanager
    async def run_node(app: FastAPI):
        with Node(**node_settings) as node:
            task = asyncio.create_task(node.run_async())
            yield {"node": node}
            node.stop()
            await task

    app = FastAPI(lifespan=run_node)

    @app.websocket("/entities")
    async def stream_entities(websocket: WebSocket) -> None:
        if websocket.headers.get("origin") not in ALLOWED_ORIGINS:
            raise WebSocketException(status.WS_1008_POLICY_VIOLATION)
        await websocket.accept()
        with suppress(WebSocketDisconnect):
            while True:  # a slow client gets fewer snapshots, and delays neither the node nor other clients
                await websocket.send_json(websocket.state.node.snapshot())
                await asyncio.sleep(UPDATE_INTERVAL_S)

    return app
