// npm's oidc-provider, with a sign-in page that asks only for a name. oidc.py starts it, and describes its options.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { json, text } from "node:stream/consumers";

const options = JSON.parse(process.argv[2]);
const { Provider } = await import(createRequire(`${options.folder}/`).resolve("oidc-provider"));
const trueNow = Date.now;
Date.now = () => trueNow() - options.backdated * 1000;

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const page = (body) => `<!doctype html><html lang="en"><title>Company login</title>${body}`;
const shows = (body) => (context, form) => {
  context.body = page(`${typeof form === "string" ? form : ""}${body}`);
};
const consoles = ["http://127.0.0.1", ...options.consoles].map((address) => `${address}/sign-in/callback`);
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const grants = [];
const DAY = 24 * 3600;

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "toolgate",
      application_type: "native",
      token_endpoint_auth_method: "none",
      grant_types: ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"],
      redirect_uris: ["http://127.0.0.1/callback", ...consoles],
    },
    { client_id: "console", client_secret: options.secret, application_type: "native", redirect_uris: consoles },
  ],
  jwks: { keys: [key] },
  cookies: { keys: ["made-up"] },
  claims: { openid: ["sub"], email: ["email", "email_verified"], groups: ["groups"] },
  conformIdTokenClaims: false,
  rotateRefreshToken: true,
  pkce: { required: () => true },
  ttl: {
    AccessToken: () => options.seconds,
    IdToken: () => options.seconds,
    ...Object.fromEntries(["RefreshToken", "Grant", "Session", "Interaction", "DeviceCode"].map((name) => [name, DAY])),
  },
  findAccount: (_, name) =>
    options.people[name] && {
      accountId: name,
      claims: () => ({ sub: name, email: `${name}@example.com`, email_verified: true, groups: options.people[name] }),
    },
  extraTokenClaims: (_, token) => ({ groups: options.people[token.accountId] }),
  // The pages that it comes with load a font from the internet.
  renderError: (context, error) => shows(JSON.stringify(error))(context),
  features: {
    devInteractions: { enabled: false },
    revocation: { enabled: true },
    deviceFlow: {
      enabled: true,
      userCodeInputSource: (context, form, _, error) => shows(error ? "Refused." : form)(context),
      userCodeConfirmSource: shows(""),
      successSource: shows("Signed in."),
    },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({ scope: "email", audience, accessTokenFormat: "jwt" }),
    },
  },
});

provider.use(async (context, next) => {
  await next();
  if (context.path === "/device/auth") context.body.interval = 1;
  if (context.path !== "/token" || context.status !== 200) return;
  grants.push(context.oidc.params.grant_type);
  if (grants.at(-1) === "refresh_token") for (const name of options.omits) delete context.body[name];
});

async function signIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("content-type", "text/html");
    return response.end(page('<form method="post"><label>Name <input name="name"></label><button>Go on</button></form>'));
  }
  const accountId = new URLSearchParams(await text(request)).get("name");
  if (!options.people[accountId]) return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  if (params.resource) grant.addResourceScope(params.resource, "email");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const protocol = provider.callback();
server.on("request", async (request, response) => {
  if (request.url === "/options") {
    Object.assign(options, await json(request));
    response.end(JSON.stringify(grants));
  } else if (options.away) {
    response.writeHead(503).end("away");
  } else if (request.url.startsWith("/interaction/")) {
    await signIn(request, response).catch((error) => response.writeHead(400).end(String(error)));
  } else {
    protocol(request, response);
  }
});

console.log(`listening on ${issuer}`);
// It ends with the test that has started it.
process.stdin.on("end", () => process.exit()).resume();
