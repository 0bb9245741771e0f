# The part of admitd's decision that OPA can make: a valid token whose scope covers the request.
package envoy.authz

request := input.attributes.request.http

claims := payload if {
	[valid, _, payload] := io.jwt.decode_verify(
		trim_prefix(request.headers.authorization, "Bearer "),
		{"cert": data.jwks, "iss": "https://api.example.com", "aud": "https://api.example.com"},
	)
	valid
}

default result := {"allowed": false}

result := {
	"allowed": true,
	"headers": {"admission-contract": claims.contract},
	"request_headers_to_remove": ["authorization"],
} if {
	request.method in claims.methods
	startswith(request.path, claims.prefix)
}
