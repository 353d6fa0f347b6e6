// What runs on the server. The scripts take their settings from their environment.

const functions = `live=/etc/letsencrypt/live/$DOMAIN
is_valid() { openssl x509 -noout -checkend 0 -in "$live/fullchain.pem" >/dev/null 2>&1; }
is_current() { is_valid && grep -qxF "server = $ACME_SERVER" "/etc/letsencrypt/renewal/$DOMAIN.conf"; }
reload_nginx() {
  if is_valid; then
    cat >/etc/nginx/https/certificate.conf <<END
listen 443 ssl default_server;
ssl_certificate $live/fullchain.pem;
ssl_certificate_key $live/privkey.pem;
ssl_protocols TLSv1.2 TLSv1.3;
END
  fi
  nginx -tq
  systemctl reload-or-restart nginx
}`;

/** Answers the authority's challenges, and serves the certificate if there is one. It prints whether there is. */
export const configure = `${functions}
is_served() {
  local shown
  shown=$(timeout 10 openssl s_client -connect "$ADDRESS:443" -servername "$DOMAIN" </dev/null 2>/dev/null || :)
  openssl x509 -noout -checkend 0 <<<"$shown" && [[ $(openssl x509 -noout -checkhost "$DOMAIN" <<<"$shown") == *"does match"* ]]
} >/dev/null 2>&1
if ! is_valid && [ "$MAY_INTERRUPT" = false ] && is_served; then
  echo "$ADDRESS is serving $DOMAIN over HTTPS, and its certificate was not copied, so a switch would interrupt that." >&2
  echo "Mend what kept it from being copied. To accept the interruption, stop the old web server and run again." >&2
  exit 1
fi
mkdir -p /etc/nginx/https /var/lib/acme-challenges
cat >/etc/nginx/conf.d/acme.conf <<END
server {
  listen 80;
  server_name $DOMAIN;
  location /.well-known/acme-challenge/ { root /var/lib/acme-challenges; }
  location / { return 301 https://$DOMAIN\\$request_uri; }
}
END
reload_nginx >&2
if is_valid; then printf certified; fi`;

/** An authority allows only a few failed challenges an hour, so it is not asked before the name leads here. */
export const awaitName = `${functions}
look=0
until is_valid || grep -q "^$ADDRESS " <(getent ahostsv4 "$DOMAIN"); do
  echo "Point $DOMAIN at $ADDRESS (look $((++look)))"
  sleep 5
done`;

export const obtain = `${functions}
if ! is_current; then
  contact=(--register-unsafely-without-email)
  [ -z "$EMAIL" ] || contact=("--email=$EMAIL")
  certbot certonly --non-interactive --agree-tos "\${contact[@]}" "--server=$ACME_SERVER" --force-renewal \\
    --cert-name "$DOMAIN" --domain "$DOMAIN" --webroot --webroot-path /var/lib/acme-challenges \\
    --deploy-hook 'systemctl reload nginx'
elif [ -e /etc/nginx/https/certificate.conf ]; then
  exit
fi
reload_nginx`;
