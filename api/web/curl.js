// The curl command that does what the page did.

/** @param {string} text */
const shellWord = (text) =>
  /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;

/**
 * curl reads , and ; in a file name as syntax, and a lone - as standard input.
 * @param {string} field
 * @param {string} name
 */
function fileArgument(field, name) {
  if (name === "-") name = "./-";
  const quoted = /[,;"\\]|^\s|\s$/.test(name) ? `"${name.replace(/["\\]/g, "\\$&")}"` : name;
  return `-F ${shellWord(`${field}=@${quoted}`)}`;
}

/**
 * @param {object} job
 * @param {string} job.url
 * @param {string[]} job.files
 * @param {string} [job.melody]
 * @param {Record<string, unknown>} job.options
 * @param {boolean} job.needsKey the key itself is never shown
 */
export function curlCommand({ url, files, melody, options, needsKey }) {
  const fields = Object.entries(options).map(([name, value]) => {
    const isLiteral = /^[\w.,+-]*$/.test(String(value)); // -F reads a file for @name or <name
    return `${isLiteral ? "-F" : "--form-string"} ${shellWord(`${name}=${value}`)}`;
  });
  return [
    "curl --fail",
    ...needsKey ? ['-H "Authorization: Bearer $STEMD_API_KEY"'] : [],
    ...files.map((name) => fileArgument("file", name)),
    ...melody ? [fileArgument("melody", melody)] : [],
    ...fields,
    `-o stems.zip ${shellWord(url)}`,
  ].join(" ");
}
