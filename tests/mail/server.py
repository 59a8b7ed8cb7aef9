#!/usr/bin/python3
"""A real SMTP server on loopback, for the tests and the demo. It delivers nothing.

    server.py FOLDER [starttls|tls]

It writes its port to FOLDER/port and each message to FOLDER/N.eml. With TLS it needs FOLDER/cert.pem and
FOLDER/key.pem, and the login "ops" with the password in FOLDER/password. Mail for refuse@ is refused, and
mail for busy@ is put off until FOLDER/free exists.
"""

import asyncio
import itertools
import ssl
import sys
from pathlib import Path

from aiosmtpd.smtp import SMTP, AuthResult

folder = Path(sys.argv[1])
security = sys.argv[2] if len(sys.argv) > 2 else None
numbers = itertools.count(1)


def publish(name, content):
    (folder / "new").write_bytes(content)
    (folder / "new").rename(folder / name)


class Sink:
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("refuse@"):
            return "550 5.7.1 only members may post to this list"
        if address.startswith("busy@") and not (folder / "free").exists():
            return "451 4.7.1 greylisted, come back later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        recipients = f"X-Envelope-To: {', '.join(envelope.rcpt_tos)}\r\n"
        publish(f"{next(numbers)}.eml", recipients.encode() + envelope.content)
        return "250 kept"


def check_login(server, session, envelope, mechanism, login):
    password = (folder / "password").read_text(encoding="utf-8-sig").strip()
    return AuthResult(success=(login.login, login.password) == (b"ops", password.encode()), handled=False)


async def serve():
    context, options = None, {}
    if security:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
        options = {"authenticator": check_login, "auth_required": True, "auth_require_tls": security == "starttls"}
    if security == "starttls":
        options |= {"tls_context": context, "require_starttls": True}
    server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(Sink(), hostname="localhost", **options), "127.0.0.1", 0, ssl=context if security == "tls" else None
    )
    publish("port", b"%d\n" % server.sockets[0].getsockname()[1])
    await server.serve_forever()


asyncio.run(serve())
