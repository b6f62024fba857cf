// Requests to the editor's server. Addresses are relative, so each carries the token that the page's has.

export async function request(method, path, body, options = {}) {
  let response;
  try {
    response = await fetch(path, { method, body: body && JSON.stringify(body), ...options });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error("The editor did not answer. If it has stopped, start acsfcm edit again, and open the new address.");
  }
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.headers.get("content-type") === "application/json" ? response.json() : response.blob();
}
