-- An HTTP server that keeps a bounded table of counts. usage: Server SOCKET
module Main (main) where

import qualified Data.ByteString.Char8 as Strict
import qualified Data.ByteString.Lazy.Char8 as Lazy
import Data.IORef
import qualified Data.Map.Strict as Map
import Network.HTTP.Types (status200)
import Network.Socket
import Network.Wai
import Network.Wai.Handler.Warp
import System.Environment (getArgs)

answer :: IORef (Map.Map Int Int) -> Application
answer counts request respond = do
  let row = maybe 0 fst (Strict.readInt (Strict.takeWhileEnd (/= '/') (rawPathInfo request)))
  seen <- atomicModifyIORef' counts (\table -> (Map.insertWith (+) (row `mod` 500) 1 table, Map.size table))
  respond (responseLBS status200 [] (Lazy.pack (show (seen, [1 .. row `mod` 300]))))

main :: IO ()
main = do
  [path] <- getArgs
  listening <- socket AF_UNIX Stream defaultProtocol
  bind listening (SockAddrUnix path)
  listen listening 128
  counts <- newIORef Map.empty
  runSettingsSocket defaultSettings listening (answer counts)
