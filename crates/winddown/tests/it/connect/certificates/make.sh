#!/bin/sh
# Makes the certificates in this folder, which protect nothing. Needs OpenSSL 3.0, since later
# versions write X.509 v3 where v1 is wanted.
set -eu
cd "$(dirname "$0")"

# Usage: issue NAME CURVE ISSUER [EXTENSION]
issue() {
  openssl ecparam -genkey -noout -name "$2" -out "$1.key"
  if [ "$3" = self ]; then signer="-signkey $1.key"; else signer="-CA $3.crt -CAkey $3.key"; fi
  case $1 in self-signed | plain-server) digest=-sha256 ;; *) digest=-sha512 ;; esac
  printf '%b\n' "${4-}" >extensions
  # shellcheck disable=SC2086
  openssl req -new -key "$1.key" -subj "/CN=$1" |
    openssl x509 -req -days 36500 $digest $signer ${4+-extfile extensions} -out "$1.crt"
  rm extensions
}

names=subjectAltName=IP:127.0.0.1,DNS:mock.invalid
issue authority secp521r1 self basicConstraints=critical,CA:true
issue server prime256v1 authority $names
issue self-signed prime256v1 self "$names\nbasicConstraints=critical,CA:true"
issue plain-server prime256v1 self-signed $names
issue p521-server secp521r1 authority subjectAltName=DNS:p521.invalid
issue version-1 prime256v1 authority
issue p521 secp521r1 authority extendedKeyUsage=clientAuth
rm authority.key
