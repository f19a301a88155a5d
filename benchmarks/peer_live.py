"""The daemon's peers: `peer_live.py PORT COUNT` does nothing with COUNT messages, and `peer_live.py PORT` relays."""

import asyncio
import socket
import sys

import aiomqtt


async def main(port, count=None):
    no_delay = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    async with aiomqtt.Client("127.0.0.1", port, socket_options=no_delay) as client:
        await client.subscribe("s/#", qos=1)
        print("listening", flush=True)
        async for message in client.messages:
            if count is None:
                await client.publish(f"fusion/estimates/{message.topic.value.split('/')[1]}", message.payload)
            elif (count := count - 1) == 0:
                await client.publish("fusion/estimates/last", "done")


asyncio.run(main(*map(int, sys.argv[1:])))
