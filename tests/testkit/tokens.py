"""Signing in to the stand-in as an App."""

import time

import jwt


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def signed(app, life_s=540):
    now = int(time.time())
    claims = {"iss": str(app.id), "iat": now - 60, "exp": now + life_s}
    return bearer(jwt.encode(claims, jwt.Key.load(app.private_key, "RS256"), "RS256"))


def mint(client, app, **narrowing):
    url = f"{app.world.url}/app/installations/{app.installations[0].id}/access_tokens"
    return client.post(url, json=narrowing, headers=signed(app))
