#include "api.hpp"

#include "cloud/text.hpp"

#include <boost/json/serialize.hpp>
#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>

namespace mailroom::pubsub {
namespace {

using namespace std::chrono_literals;

constexpr auto key_variable = "GOOGLE_APPLICATION_CREDENTIALS";

std::string to_base64url(std::string_view bytes) {
  auto text = to_base64(bytes);
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return text;
}

std::string rs256(const std::string& text, const std::string& pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input{
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
  // Or OpenSSL would ask the terminal for one.
  const auto no_password = [](char*, int, int, void*) { return -1; };
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key{
      PEM_read_bio_PrivateKey(input.get(), nullptr, no_password, nullptr), EVP_PKEY_free};
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> signer{EVP_MD_CTX_new(),
                                                                       EVP_MD_CTX_free};
  std::string signature(key ? static_cast<std::size_t>(EVP_PKEY_get_size(key.get())) : 0, '\0');
  auto size = signature.size();
  if (!key || EVP_PKEY_is_a(key.get(), "RSA") != 1 ||
      EVP_DigestSignInit(signer.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1 ||
      EVP_DigestSign(signer.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                     reinterpret_cast<const unsigned char*>(text.data()), text.size()) != 1) {
    ERR_clear_error();
    throw needs_repair{fmt::format("the file that {} names has no RSA private_key; download the "
                                   "service account's key again",
                                   key_variable)};
  }
  return signature.substr(0, size);
}

std::string assertion_of(const json::object& key, const std::string& audience) {
  // Google refuses a time that is ahead of its own.
  const auto issued = std::chrono::floor<seconds>(wall_now().time_since_epoch()) - 10s;
  const json::object head{
      {"alg", "RS256"}, {"typ", "JWT"}, {"kid", text_at(key, "private_key_id")}};
  const json::object claims{{"iss", text_at(key, "client_email")},
                            {"scope", "https://www.googleapis.com/auth/pubsub"},
                            {"aud", audience},
                            {"iat", issued.count()},
                            {"exp", (issued + 1h).count()}};
  const auto text =
      to_base64url(json::serialize(head)) + '.' + to_base64url(json::serialize(claims));
  return text + '.' + to_base64url(rs256(text, text_at(key, "private_key")));
}

http::request to_token_server(const std::string& path) {
  const auto key = parse_object(read_file(path, key_variable)).value_or(json::object{});
  if (text_at(key, "type") != "service_account")
    throw needs_repair{fmt::format("the file that {} names is not the JSON key of a service "
                                   "account; name one, or unset it to use the metadata server",
                                   key_variable)};
  const auto server = text_at(key, "token_uri");
  if (!server.starts_with("https://") && !is_local(server))
    throw needs_repair{
        fmt::format("the token_uri of the file that {} names must use https", key_variable)};
  return {.url = server,
          .body = form_of({{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"},
                           {"assertion", assertion_of(key, server)}}),
          .direct = is_local(server),
          .retry_when = http::is_transient};
}

http::request to_metadata_server() {
  const auto host = variable("GCE_METADATA_HOST");
  return {.method = "GET",
          .url = fmt::format("http://{}/computeMetadata/v1/instance/service-accounts/default/token",
                             host.empty() ? "metadata.google.internal" : host),
          .headers = {{"Metadata-Flavor", "Google"}},
          .direct = true,
          // Elsewhere than in Google's cloud nothing answers, and that should soon be known.
          .retry_when = [](const auto& got) { return got.status != 0 && http::is_transient(got); }};
}

} // namespace

access_token find_token(http::client& client, instant by) {
  const auto path = variable(key_variable);
  const std::string source = path.empty() ? "the metadata server" : key_variable;
  auto wanted = path.empty() ? to_metadata_server() : to_token_server(path);
  const auto asked_at = wall_now();
  wanted.timeout = std::chrono::ceil<duration>(by - steady_now());
  const auto got = client.send(std::move(wanted));

  const auto fields = parse_object(got.body).value_or(json::object{});
  if (auto token = text_at(fields, "access_token"); got.ok() && !token.empty()) {
    const seconds life{
        std::clamp<std::int64_t>(number_in(text_at(fields, "expires_in")), 1, 86400)};
    return {std::move(token), asked_at + life, source};
  }
  if (path.empty() && (got.status == 404 || (got.status == 0 && !got.sent)))
    throw needs_repair{
        fmt::format("no Google credentials were found; set {} to a service account's "
                    "key, or run where a metadata server has an account",
                    key_variable)};
  // Only the error's code is shown, since the rest may quote a secret.
  const auto why = fmt::format("cannot get a token for {}: {}", source,
                               got.status == 0 ? got.why
                                               : trimmed(fmt::format("HTTP {} {:.40}", got.status,
                                                                     text_at(fields, "error"))));
  if (http::is_transient(got) || got.fault == http::fault::timed_out)
    throw unavailable{why};
  throw needs_repair{why + "; check that the credentials have not been revoked or expired, and "
                           "this machine's clock"};
}

} // namespace mailroom::pubsub
