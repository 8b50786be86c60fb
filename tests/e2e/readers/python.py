"""For each request on standard input, prints the values that the module cgi has for each field."""
import cgi
import io
import json
import sys

for line in sys.stdin:
    request = json.loads(line)
    env = {name: bytes.fromhex(value).decode("latin-1") for name, value in request["env"].items()}
    try:
        body = io.BytesIO(bytes.fromhex(request["body"]))
        form = cgi.FieldStorage(body, environ=env, keep_blank_values=True, encoding="latin-1")
        seen = {name: form.getlist(name) for name in sys.argv[1:]}
    except (TypeError, ValueError):  # it has found no form
        seen = {}
    for name, values in seen.items():
        texts = [value if isinstance(value, (str, bytes)) else "" for value in values]
        seen[name] = [
            (text.encode("latin-1") if isinstance(text, str) else text).hex() for text in texts
        ]
    print(json.dumps(seen), flush=True)
